"""The tables of results, and the verdict on the whole list."""

from application import Application
from compare import Result, summary
from home import Host
from project import Project

# A project's results, by step: "bare", a host's value, or "init". A step that could not run has none.
Results = dict[str, Result]
HOSTS = [Host.NATIVE.value, Host.DOCKER.value]
# The percentage of projects that must pass each step.
NEEDED = {HOSTS[0]: 96, HOSTS[1]: 96, "init": 90}
# That is eleven of twelve.
NEEDED_OF_APPLICATIONS = {HOSTS[0]: 91, HOSTS[1]: 91}


def verdict(step: str, result: Result | None) -> str:
    if result is None:
        return "not run"
    if step == "bare":
        files = f"; {len(result.files):,} written" if result.files else ""
        return summary(result) + files + (f"; exit {result.code}" if result.code else "")
    if not result.faults:
        return "works" if step == "init" else "same"
    text = "; ".join(result.faults)
    if result.flags:
        effect = "same with" if result.flags_work else "still differs with"
        text += f"; {effect} `{' '.join(result.flags)}`"
    return text


def table(rows: list[tuple[Project, Results]]) -> str:
    lines = [
        "| Project | Command | Uses | Run with | With namespaces | Without | `init` |",
        "|---|---|---|---|---|---|---|",
    ]
    for project, results in rows:
        setting = ["`.env`"] * project.dotenv + ["root"] * project.root
        cells = [project.title(), f"`{project.command}`"]
        cells += [", ".join(project.uses), ", ".join(setting)]
        cells += [verdict(step, results.get(step)) for step in NEEDED]
        lines.append(table_row(cells))
    return "\n".join(lines) + "\n"


def application_table(rows: list[tuple[Project, Results]]) -> str:
    lines = [
        "| Application | Commands | Bare | With namespaces | Without |",
        "|---|---|---|---|---|",
    ]
    for application, results in rows:
        commands = ", ".join(f"`{command}`" for command in application.commands())
        verdicts = [verdict(step, results.get(step)) for step in ["bare", *HOSTS]]
        lines.append(table_row([application.title(), commands, *verdicts]))
    return "\n".join(lines) + "\n"


def table_row(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def judge(
    title: str, rows: list[tuple[Project, Results]], steps: list[str], needed: dict[str, int]
) -> bool:
    """Prints the totals, and returns whether they are good enough."""
    good = True
    for step in steps:
        failing = []
        for project, results in rows:
            result = results.get(step)
            if result is None or result.faults:
                failing.append(project.name)
                good &= result is not None and is_tolerable(project, step, result)
        passing = len(rows) - len(failing)
        good &= passing * 100 >= needed.get(step, 100) * len(rows)
        others = f"; not {', '.join(failing)}" if failing else ""
        print(f"{title}, {step}: {passing} of {len(rows)}{others}")
    return good


def is_tolerable(project: Project, step: str, result: Result) -> bool:
    if isinstance(project, Application):
        return not result.breaches
    return not result.breaks_command if step == "init" else result.flags_work
