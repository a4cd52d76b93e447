"""Pulling from a real registry on loopback."""

import os

from tests.containers.sandbox import only_on


def downloads(site, name):
    lines = site.registry_log(site.registry).read_text().splitlines()
    return sum(f"GET /v2/{name}/manifests/" in line for line in lines)


@only_on("podman", "apptainer", "enroot")
def test_twenty_jobs_that_start_together_pull_once(boxed):
    alone, together = (f"{boxed.runtime}-{word}" for word in ("alone", "together"))
    boxed.steps("- run: 'true'", f"container: {boxed.site.image(name=alone)}")
    boxed.run()
    boxed.steps(
        "- run: 'true'",
        f"""
        container: {boxed.site.image(name=together)}
        strategy: {{matrix: {{n: {list(range(20))}}}}}
        """,
    )
    assert boxed.roost("run", "--parallel", "20").output.count("Pulling") == 1
    assert downloads(boxed.site, together) == downloads(boxed.site, alone) > 0
    assert boxed.site.leftovers() == []


def test_credentials_open_a_private_registry_and_are_not_kept(boxed, private_image):
    boxed.steps(
        "- run: 'true'",
        f"""
        container:
          image: {private_image}
          credentials: {{username: ada, password: "${{{{ secrets.PASSWORD }}}}"}}
        """,
    )
    output = boxed.roost("run", "--secret", "PASSWORD", code=1, PASSWORD="wrong-one").output
    assert f"cannot get the image {private_image}" in output
    boxed.run("--secret", "PASSWORD", PASSWORD="open-sesame")
    assert list(boxed.folder.rglob("*auth*.json")) + list(boxed.home.rglob("config.json")) == []


@only_on("docker", "enroot")
def test_a_name_can_be_mapped_to_a_mirror(boxed):
    boxed.site.image(name="nvidia/pytorch")
    boxed.config(f'[containers.images]\n"nvcr.io/*" = "{boxed.site.registry}/*"')
    boxed.steps("- run: 'true'", "container: nvcr.io/nvidia/pytorch:1")
    assert f"Pulling {boxed.site.registry}/nvidia/pytorch:1" in boxed.roost("run").output


def test_a_name_can_be_mapped_to_a_sif_file(apptainer):
    site, file = apptainer.site, apptainer.shared / "site.sif"
    site.hand_over(apptainer.folder)
    site.call("apptainer", "build", "--no-https", file, f"docker://{site.image()}")
    apptainer.config(f'[containers.images]\n"ubuntu:24.04" = "{file}"')
    apptainer.steps("- run: touch /bin/new; grep bob /etc/passwd", "container: ubuntu:24.04")
    assert "bob:x:1234" in apptainer.roost("run").output
    output = apptainer.roost("run", "--containers", "podman", code=1).output
    assert f"podman cannot run the file {file}" in output
    os.remove(file)
    assert f"names the image {file}, which does not exist" in apptainer.roost("run", code=1).output
