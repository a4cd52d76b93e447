"""What is particular to Enroot. The tests that take `boxed` run on it too."""

import os
import re
import shutil
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

from tests.containers import images
from tests.containers.pieces import container
from tests.containers.test_forks import as_fork
from tests.project import wait_until, write
from tests.real_parts import program

ODD_PASSWORD = '$(touch was-run) a b c d $e "f\\'
# bcrypt of ODD_PASSWORD
ODD_LOGIN = "$oauthtoken:$2b$04$uxmBk0wwjkwq//ZVkAqUNumhbnGEYX6YzBKYGXYQ95dVhi46KoUhS\n"


def squashed(project, fill=lambda root: None):
    """A .sqsh file of busybox, as a site would make one, that stands for ubuntu:24.04."""
    root, file = project.folder / "image", project.folder / "site.sqsh"
    (root / "bin").mkdir(parents=True)
    write(root / "etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    images.busybox(root)
    fill(root)
    subprocess.run([program("mksquashfs"), root, file, "-quiet", "-no-progress"], check=True)
    return f'[containers.images]\n"ubuntu:24.04" = "{file}"'


def site_settings(project):
    """A copy of Enroot's own folder of settings, with a mount, a variable and a hook more."""
    installed = Path(os.path.realpath(project.site.folder / "bin/enroot")).parents[1]
    folder = shutil.copytree(installed / "etc/enroot", project.folder / "etc")
    write(
        folder / "mounts.d/50-site.fstab", f"{project.shared} /site none x-create=dir,bind 0 -1\n"
    )
    write(folder / "environ.d/50-site.env", "OF_THE_SITE=yes\n")
    hook = '#!/bin/sh\ntouch "$ENROOT_ROOTFS/hooked"\n'
    write(folder / "hooks.d/50-site.sh", hook).chmod(0o755)
    project.env |= {"ENROOT_SYSCONF_PATH": str(folder), "ENROOT_MOUNT_HOME": "y"}


def test_a_sqsh_file_runs_with_the_sites_settings_unless_the_job_is_a_forks(enroot):
    mapping = squashed(enroot)
    site_settings(enroot)
    write(enroot.home / "private", "")
    enroot.config(mapping)
    enroot.steps(
        """- run: echo "has [$(ls -d /hooked /site /root/private | xargs)] [$OF_THE_SITE] $(whoami)" """,
        "container: ubuntu:24.04",
    )
    assert "has [/hooked /site] [yes] root" in enroot.roost("run").output
    assert "has [] [] runner" in as_fork(enroot, mapping).roost("run").output
    assert not list(enroot.home.rglob("enroot"))


def test_a_forks_files_cannot_have_enroot_reach_the_host(enroot):
    private = write(enroot.home / "private", "WORDS=the user's own\n")
    fstab = f"{enroot.home} /home none x-create=dir,bind 0 -1"

    def fill(root):
        write(root / "etc/fstab", f"{fstab}\n")
        (root / "etc/environment").symlink_to(private)
        (root / ".lock").symlink_to(private)
        (root / "dev").symlink_to(enroot.home)

    as_fork(enroot, squashed(enroot, fill))
    look = 'echo "sees [$WORDS] [$PROXY] [$(cat /home/private /etc/passwd | grep WORDS)]"'
    # The container is started anew after a checkout.
    enroot.steps(
        f"""
        - run: |
            {look}
            echo '{fstab}' >/etc/fstab; ln -sf {private} /etc/passwd
            printf 'PROXY=$%s\\n' '{{https_proxy}}' >/etc/environment; chmod 0 /etc
        - uses: actions/checkout@v4
        - run: |
            chmod 755 /etc; {look}
            if mount -o remount,bind,rw /__w; then exit 1; fi
        """,
        "container: ubuntu:24.04",
    )
    output = enroot.roost("run", https_proxy="http://user:password@127.0.0.1:9").output
    assert output.count("sees [] [] []") == 2
    assert private.read_text() == "WORDS=the user's own\n"
    assert not (enroot.home / "stdin").is_symlink()


def test_auto_passes_over_the_runtimes_that_cannot_run_a_sqsh_file(enroot):
    enroot.site.offer_apptainer()
    enroot.env["PATH"] = enroot.site.env["PATH"]
    enroot.runtime = "auto"
    enroot.config(squashed(enroot))
    enroot.workflow("""
        on: push
        jobs:
          boxed:
            runs-on: ubuntu-latest
            container: ubuntu:24.04
            steps: [run: test -e /bin/busybox]
          action:
            runs-on: ubuntu-latest
            steps: [{uses: "docker://ubuntu:24.04", with: {args: test -e /bin/busybox}}]
    """)
    assert "Containers run on enroot" in enroot.roost("run").output


def test_a_workflow_that_names_a_file_is_told_where_to_put_it(enroot):
    enroot.steps("- run: 'true'", "container: /shared/site.sqsh")
    assert "map a name to the file under [containers.images]" in enroot.roost("run", code=1).output


def test_a_file_that_is_no_image_is_named(enroot):
    file = write(enroot.folder / "site.sif", "of another runtime")
    enroot.config(f'[containers.images]\n"ubuntu:24.04" = "{file}"')
    enroot.steps("- run: 'true'", "container: ubuntu:24.04")
    assert f"Invalid image format: {file}" in enroot.roost("run", code=1).output


def test_a_service_has_its_images_settings_and_its_check_sees_its_files(enroot):
    command = 'CMD ["sh","-c","echo $WORD in $PWD >/var/run/ready; exec sleep 600"]'
    image = enroot.site.image(name="service", changes=[command, "ENV WORD=own", "WORKDIR /srv"])
    options = (
        f'-v {enroot.shared}:/shared --health-cmd "cp /var/run/ready /shared" --health-interval 5s'
    )
    enroot.steps(
        f"- run: cat {enroot.shared}/ready",
        f"services: {{db: {{image: '{image}', options: '{options}'}}}}",
    )
    assert "own in /srv" in enroot.roost("run").output


def test_an_action_gets_values_of_several_lines_and_a_cancel_interrupts_it(enroot):
    script = (
        "trap 'echo interrupted; exit 1' INT; echo $INPUT_TEXT in $PWD >~/said; sleep 600 & wait"
    )
    image = enroot.site.image(name="elsewhere", changes=["WORKDIR /srv"])
    enroot.steps(f"""
        - uses: docker://{image}
          with:
            text: "'one'\\n}}\\n$(two)"
            args: sh -c "{script}"
    """)
    process = enroot.start("run")
    wait_until(lambda: "sleep 600" in enroot.site.processes_with("sleep"))
    (said,) = enroot.roost_home.glob("work/*/*/*/home/said")
    assert said.read_text() == "'one' } $(two) in /github/workspace\n"
    enroot.roost("cancel", "last")
    process.wait(90)
    assert "interrupted" in enroot.roost("logs", "last").output


def test_a_password_of_any_characters_reaches_the_registry_and_no_shell_or_disk(enroot):
    site = enroot.site
    file = write(site.folder / "odd-htpasswd", ODD_LOGIN)
    registry = site.start_registry(f"auth: {{htpasswd: {{realm: test, path: {file}}}}}")
    image = site.image(name="odd", registry=registry, login=f"$oauthtoken:{ODD_PASSWORD}")
    # Enroot calls curl while it holds the password, so this sees what others could see then.
    spy = f"""
        #!/bin/sh
        echo "$*" >>{enroot.shared}/arguments
        grep -rls -e was-run -e 'Authorization: Basic' {enroot.roost_home}/cache >>{enroot.shared}/files
        exec {program("curl")} "$@"
    """
    write(enroot.folder / "bin/curl", spy).chmod(0o755)
    enroot.env["PATH"] = f"{enroot.folder}/bin:{enroot.env['PATH']}"
    login = "{username: $oauthtoken, password: '${{ secrets.KEY }}'}"
    enroot.steps("- run: 'true'", f"container: {{image: '{image}', credentials: {login}}}")
    refused = enroot.roost("run", "--secret", "KEY", KEY="$wrong", code=1).output
    assert "the registry wants a login, or refused this one" in refused
    enroot.run("--secret", "KEY", KEY=ODD_PASSWORD)
    arguments = (enroot.shared / "arguments").read_text()
    assert "/blobs/" in arguments
    assert "was-run" not in arguments and "Basic" not in arguments
    assert (enroot.shared / "files").read_text() == ""


def test_what_a_later_layer_removed_is_gone_and_an_image_can_be_named_by_its_digest(enroot):
    site, name = enroot.site, f"{enroot.site.registry}/layers"
    write(enroot.shared / "Dockerfile", f"FROM {site.image()}\nRUN rm /bin/vi; touch /added\n")
    site.hand_over(enroot.folder)
    site.call("podman", "build", "--tls-verify=false", "--network=host", "-t", name, enroot.shared)
    site.push(name, f"--digestfile={enroot.shared}/digest")
    image = f"{name}@{(enroot.shared / 'digest').read_text()}"
    enroot.steps("- run: test -e /added; test ! -L /bin/vi; test -L /bin/ls", f"container: {image}")
    enroot.run()


def test_the_login_reaches_the_host_that_issues_the_registrys_tokens(enroot):
    logins = []

    class Registry(BaseHTTPRequestHandler):
        def do_HEAD(self):
            realm = f"http://localhost:{self.server.server_port}/token"
            self.send_response(401)
            self.send_header("WWW-Authenticate", f'Bearer realm="{realm}",service="test"')
            self.end_headers()

        def do_GET(self):
            logins.append((self.headers["Host"].partition(":")[0], self.headers["Authorization"]))
            self.send_response(200 if self.path.startswith("/token") else 404)
            self.end_headers()
            self.wfile.write(b'{"token": "issued"}')

    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        image, login = f"127.0.0.1:{server.server_port}/app:1", "{username: ada, password: pw}"
        enroot.steps("- run: 'true'", f"container: {{image: '{image}', credentials: {login}}}")
        output = enroot.roost("run", code=1).output
        server.shutdown()
    assert logins[:2] == [("localhost", "Basic YWRhOnB3"), ("127.0.0.1", "Bearer issued")]
    assert "404 Not Found" in output


def test_doctor_names_it_auto_takes_it_and_prune_covers_its_images(enroot):
    for name in ("podman", "docker", "apptainer", "singularity"):
        write(enroot.folder / "bin" / name, "#!/bin/sh\nexit 1\n").chmod(0o755)
    enroot.env["PATH"] = f"{enroot.folder}/bin:{enroot.env['PATH']}"
    enroot.env["XDG_RUNTIME_DIR"] = "/run/user/of-another-node"
    enroot.runtime = "auto"
    enroot.config()
    assert re.search(r"containers +enroot \d", enroot.roost("doctor", code=None).output)
    enroot.steps("- run: exit 1", container(enroot))
    assert "Containers run on enroot" in enroot.roost("run", code=1).output
    assert not list(enroot.roost_home.rglob("busybox"))
    assert list(enroot.roost_home.rglob("*.sqsh"))
    enroot.config('[storage]\ncache-budget = "1K"')
    for folder in enroot.roost_home.glob("cache/images/*"):
        os.utime(folder, (0, 0))
    enroot.roost("prune")
    assert not list(enroot.roost_home.rglob("*.sqsh"))
