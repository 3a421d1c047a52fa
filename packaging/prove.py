"""Try each way of installing Wardgate, outside the checkout."""

import argparse
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

from kit_build import PROJECT, BuildError, run, smoke, wheels
from kit_build.targets import LINUX, TARGETS, Target


def try_wheels(work: Path, torch_index: str, relock: bool) -> None:
    for target in TARGETS.values():
        found = wheels.gather(target, work / target.name, torch_index=torch_index * (target == LINUX), relock=relock)
        wheels.fetch_for_notices(target, work / target.name, relock=relock)
        megabytes = sum(wheel.stat().st_size for wheel in found) // 10**6
        smoke.expect(found, f"{target.name}: {len(found)} wheels, {megabytes} MB, meet every requirement")


def try_pip(target: Target, work: Path, torch_index: str) -> None:
    venv.create(work / "venv", with_pip=True)
    programs = work / "venv" / ("Scripts" if target.is_windows else "bin")
    pip = (programs / "python", "-m", "pip")
    # With the CPU build already there, nothing asks for another.
    run(*pip, "install", "--no-compile", "--no-deps", wheels.fetch_torch(target, work / "torch", torch_index))
    sources = {"a wheel": str(wheels.build_wheel(PROJECT, work / "own")), "a git URL": f"git+{PROJECT.as_uri()}"}
    for name, source in sources.items():
        run(*pip, "install", "--no-compile", source)
        run(programs / "wardgate", "demo", "--out", name, cwd=work)
        smoke.expect_demo(work / name, f"pip's install from {name}")
        run(*pip, "uninstall", "--yes", "wardgate")


def try_minimums(target: Target, work: Path, torch_index: str) -> None:
    venv.create(work / "venv", with_pip=True)
    programs = work / "venv" / ("Scripts" if target.is_windows else "bin")
    pip = (programs / "python", "-m", "pip", "install", "--no-compile")
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["project"]
    oldest = [need.replace(">=", "==") for need in project["dependencies"]]
    run(*pip, "--no-deps", wheels.fetch_torch(target, work / "torch", torch_index))
    run(*pip, wheels.build_wheel(PROJECT, work / "own"), *oldest, *smoke.TEST_TOOLS)
    run(programs / "wardgate", "demo", "--out", "demo", cwd=work)
    smoke.expect_demo(work / "demo", "an install of the oldest allowed versions")
    summary = run(programs / "python", "-m", "pytest", "-q", "--tb=short", *smoke.DESKTOP_TESTS, cwd=PROJECT)
    smoke.expect(summary, summary.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    proofs = parser.add_subparsers(dest="proof", required=True)
    kit = proofs.add_parser("kit", help="Use a kit for this system. On Linux, run it under xvfb-run.")
    kit.add_argument("archive", type=Path)
    kit.add_argument("--isolated", action="store_true", help="As nobody, with no network. For root on Linux.")
    listed = proofs.add_parser("wheels", help="Check every system's wheels, from any system.")
    listed.add_argument("--relock", action="store_true", help="Add new wheels' hashes to wheels.sha256.")
    minimums = proofs.add_parser("minimums", help="Install and test the oldest versions that pyproject.toml allows.")
    for proof in (listed, minimums, proofs.add_parser("pip", help="Install a wheel, and then the last commit.")):
        proof.add_argument("--torch-index", default="", help="As for build.py.")
    options = parser.parse_args()
    here = next((target for target in TARGETS.values() if target.is_this_machine), None)
    with tempfile.TemporaryDirectory(prefix="proof-", ignore_cleanup_errors=True) as work:
        if options.proof == "wheels":
            try_wheels(Path(work), options.torch_index, options.relock)
        elif not here:
            raise BuildError(f"This proof runs only on {', '.join(TARGETS)}.")
        elif options.proof == "minimums":
            try_minimums(here, Path(work), options.torch_index)
        elif options.proof == "pip":
            try_pip(here, Path(work), options.torch_index)
        else:
            smoke.try_kit(smoke.Desk(here, options.archive, Path(work), isolated=options.isolated))


if __name__ == "__main__":
    try:
        main()
    except BuildError as error:
        sys.exit(str(error))
