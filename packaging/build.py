"""Build the standalone kit: Wardgate with a private Python, for a machine with no network and no admin rights."""

import argparse
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from kit_build import PROJECT, BuildError, inventory, launchers, run, runtime, trimming, wheels
from kit_build.targets import PYTHON, TARGETS, Target
from wardgate_kit.checksums import SUMS, file_hash, kit_hashes, write_sums

# Windows allows 260 characters in a path, and the user's own folders need the rest.
LONGEST_PATH = 150


def assemble(target: Target, work: Path, options: argparse.Namespace) -> Path:
    print("Fetching and checking the wheels", flush=True)
    chosen = wheels.gather(target, work, torch_index=options.torch_index)
    components = [inventory.component_of(wheel) for wheel in chosen]
    kit = work / f"Wardgate-{components[0].version}"
    print("Installing them, and Python", flush=True)
    wheels.install(target, chosen, kit)
    components += runtime.install_python(target, kit, work)
    launchers.write_launchers(target, kit)
    before = megabytes(kit)
    trimming.trim(target, kit)
    runtime.seal_path(target, kit)
    print(f"Trimmed {before - megabytes(kit)} MB. Compiling", flush=True)
    compile_all(target, kit)
    (kit / "sbom.cdx.json").write_text(inventory.bill_of_materials(components), encoding="utf-8")
    inside_torch = [inventory.component_of(wheel) for wheel in wheels.fetch_for_notices(target, work)]
    (kit / "NOTICES.txt").write_text(inventory.notices(components, inside_torch), encoding="utf-8")
    shutil.copyfile(PROJECT / "docs" / "installing.md", kit / "README.txt")
    return kit


def compile_all(target: Target, kit: Path) -> None:
    """So that running the kit never writes to it. Unpacking changes the files' times, so none is recorded."""
    python = kit / target.python if target.is_this_machine else sys.executable
    options = ("-q", "-f", "--invalidation-mode=unchecked-hash", "-s", kit)
    # A few libraries carry sample files that are not valid Python, so the status says nothing.
    subprocess.run([python, "-B", "-m", "compileall", *options, kit / target.library], stdout=subprocess.DEVNULL)
    if not any((kit / target.site_packages).glob(f"wardgate/__pycache__/*-{PYTHON.replace('.', '')}.pyc")):
        raise BuildError(f"Nothing was compiled. To build for another system, run this with Python {PYTHON}.")


def pack(target: Target, kit: Path, out: Path) -> Path:
    hashes = kit_hashes(kit)
    if target.is_windows and len(longest := max(hashes, key=len)) > LONGEST_PATH:
        raise BuildError(f"{longest} is too long a path for Windows. Remove it in kit_build/trimming.py.")
    write_sums(kit / SUMS, hashes)
    out.mkdir(parents=True, exist_ok=True)
    stem = out / f"{kit.name}-{target.name}"
    if target.is_windows:
        archive = Path(shutil.make_archive(str(stem), "zip", kit.parent, kit.name))
    else:
        with tarfile.open(archive := Path(f"{stem}.tar.gz"), "w:gz", compresslevel=6) as tar:
            tar.add(kit, kit.name, filter=_without_owner)
    write_sums(Path(f"{archive}.sha256"), {archive.name: file_hash(archive)})
    return archive


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def megabytes(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*")) // 10**6


def main() -> None:
    here = next((name for name, target in TARGETS.items() if target.is_this_machine), None)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=TARGETS, default=here, required=not here, help="By default, this system.")
    parser.add_argument("--out", type=Path, default=PROJECT / "dist", help="The folder for the archive.")
    parser.add_argument("--torch-index", default="", help="PyTorch's index of CPU builds, if pip does not know it.")
    parser.add_argument("--sign", default="", help="A program to run on the kit's folder, before checksums are taken.")
    options = parser.parse_args()
    target = TARGETS[options.target]
    with tempfile.TemporaryDirectory(prefix="kit-") as work:
        kit = assemble(target, Path(work), options)
        if options.sign:
            run(options.sign, kit)
        print("Packing", flush=True)
        archive = pack(target, kit, options.out.resolve())
        print(f"{archive}: {archive.stat().st_size // 10**6} MB, and {megabytes(kit)} MB unpacked")


if __name__ == "__main__":
    try:
        main()
    except BuildError as error:
        sys.exit(str(error))
