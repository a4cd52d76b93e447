"""Parts of workflows that several tests use."""

ACTION = {
    "action.yml": """
        inputs: {who-to-greet: {}}
        runs: {using: node20, main: main.js}
    """,
    "main.js": """
        const fs = require("fs"), { execFileSync } = require("child_process");
        const sum = execFileSync(process.execPath, ["-p", "1 + 1"]).toString().trim();
        const text = `${process.env["INPUT_WHO-TO-GREET"]} ${sum} in ${process.cwd()}`;
        fs.appendFileSync(process.env.GITHUB_OUTPUT, `text=${text}\\n`);
    """,
}


def container(project, kind="busybox", options="", more=""):
    return f"""
        container:
          image: {project.site.image(kind)}
          options: -v {project.shared}:/shared {options}
          {more}
    """
