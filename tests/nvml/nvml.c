/* A stand-in for NVIDIA's libnvidia-ml.so.1. stand_in.py describes its file of state. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { INVALID_ARGUMENT = 2, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, HANG = -1 };
enum { DRIVER = -1, MOST_LINES = 256 };
#define MIB (1ULL << 20)

typedef unsigned long long bytes;
typedef long handle; /* the GPU's number on its node, plus one */
typedef struct { long long first, second; } values;
typedef struct { unsigned pid; bytes memory; unsigned instances[2]; } process;

static const char *node(void) { return getenv("SLURMD_NODENAME") ?: "local"; }

static FILE *open_state(const char *mode) {
    char path[4096];
    Dl_info library;
    dladdr(open_state, &library);
    snprintf(path, sizeof path, "%s.state", library.dli_fname);
    return fopen(path, mode);
}

/* The values of the lines that have this key and apply to this node and GPU. */
static int lines(long gpu, const char *key, values *found) {
    char line[256], where[64], which[16], name[64];
    int count = 0;
    FILE *file = open_state("r");
    while (file && count < MOST_LINES && fgets(line, sizeof line, file)) {
        values v = {0, 0};
        if (sscanf(line, "%63s %15s %63s %lld %lld", where, which, name, &v.first, &v.second) >= 4
            && !strcmp(name, key) && (!strcmp(where, "all") || !strcmp(where, node()))
            && (!strcmp(which, "all") || atol(which) == gpu))
            found[count++] = v;
    }
    if (file) fclose(file);
    return count;
}

static long long setting(long gpu, const char *key, long long otherwise) {
    values found[MOST_LINES];
    int count = lines(gpu, key, found);
    return count ? found[count - 1].first : otherwise;
}

static int failure(long gpu, const char *function) {
    int code = setting(gpu, function, gpu == DRIVER ? 0 : setting(gpu, "error", 0));
    while (code == HANG) pause();
    if (code < 0) raise(-code);
    return code;
}
#define MAY_FAIL(gpu) for (int code = failure(gpu, __func__); code;) return code

/* As the driver does, this forgets a process that has ended. */
static int living(long gpu, values *found) {
    int count = 0, listed = lines(gpu, "process", found);
    for (int i = 0; i < listed; i++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%lld/cmdline", found[i].first);
        FILE *file = fopen(path, "r");
        if (file && fgetc(file) != EOF) found[count++] = found[i];
        if (file) fclose(file);
    }
    return count;
}

static void uuid_of(long gpu, char *uuid, unsigned size) {
    unsigned long hash = 0;
    for (const char *c = node(); *c; c++) hash = (hash << 8 | *c) & 0xffffffffffff;
    snprintf(uuid, size, "GPU-%08lx-0000-0000-0000-%012lx", gpu, hash);
}

int nvmlInitWithFlags(unsigned flags) { MAY_FAIL(DRIVER); return 0; }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int code) { return "Unknown Error"; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    MAY_FAIL(DRIVER);
    *count = setting(DRIVER, "count", 2);
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *device) {
    long gpu = setting(DRIVER, "first", 0) + index;
    if (index >= setting(DRIVER, "count", 2)) return INVALID_ARGUMENT;
    MAY_FAIL(gpu);
    *device = gpu + 1;
    return 0;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, handle *device) {
    char own[96];
    for (unsigned index = 0; index < setting(DRIVER, "count", 2); index++) {
        uuid_of(setting(DRIVER, "first", 0) + index, own, sizeof own);
        if (!strcmp(own, uuid)) return nvmlDeviceGetHandleByIndex_v2(index, device);
    }
    return NOT_FOUND;
}

int nvmlDeviceGetUUID(handle device, char *uuid, unsigned size) {
    MAY_FAIL(device - 1);
    uuid_of(device - 1, uuid, size);
    return 0;
}

int nvmlDeviceGetName(handle device, char *name, unsigned size) {
    MAY_FAIL(device - 1);
    snprintf(name, size, "NVIDIA A100");
    return 0;
}

int nvmlDeviceGetMemoryInfo(handle device, struct { bytes total, free, used; } *memory) {
    values found[MOST_LINES];
    MAY_FAIL(device - 1);
    memory->total = setting(device - 1, "total", 40960) * MIB;
    bytes ending = setting(device - 1, "ending", 0);
    memory->used = (setting(device - 1, "used", 0) + ending) * MIB;
    if (ending) {
        FILE *file = open_state("a");
        fprintf(file, "%s %ld ending 0\n", node(), device - 1);
        fclose(file);
    }
    for (int i = living(device - 1, found); i--;) memory->used += llabs(found[i].second) * MIB;
    memory->free = memory->total - memory->used;
    return 0;
}

int nvmlDeviceGetMemoryInfo_v2(handle device, struct { bytes version, total, rest[3]; } *memory) {
    MAY_FAIL(device - 1);
    int code = nvmlDeviceGetMemoryInfo(device, (void *)memory->rest);
    memory->total = memory->rest[0];
    memory->rest[0] = 0; /* reserved */
    return code;
}

int nvmlDeviceGetUtilizationRates(handle device, unsigned rates[2]) {
    MAY_FAIL(device - 1);
    rates[0] = rates[1] = setting(device - 1, "busy", 0);
    return 0;
}

int nvmlDeviceGetTotalEccErrors(handle device, int uncorrected, int lifetime, bytes *count) {
    MAY_FAIL(device - 1);
    *count = setting(device - 1, !uncorrected ? "corrected" : lifetime ? "lifetime" : "ecc", 0);
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(handle device, unsigned *count, process *processes) {
    values found[MOST_LINES];
    MAY_FAIL(device - 1);
    unsigned room = *count;
    *count = living(device - 1, found);
    if (*count > room) return INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++)
        processes[i] = (process){found[i].first, found[i].second < 0 ? -1 : found[i].second * MIB};
    return 0;
}
