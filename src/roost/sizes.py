"""Numbers of bytes, as people read them."""


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.{int(count < 10 and unit != 'B')}f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"
