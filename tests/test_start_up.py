"""What a short run leaves out."""


def test_a_plain_run_imports_no_heavy_library(project):
    project.steps("- run: ':'")
    report = project.roost("run", PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "roost.worker.keeper" in imported
    assert not imported & {"asyncio", "rich", "httpx", "roost.executors.container", "tempfile"}
