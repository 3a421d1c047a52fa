import base64
import hashlib
import zipfile

import pytest


@pytest.fixture
def make_wheel(tmp_path):
    def make_wheel(name, version="1.0", *, files=None, needs=(), method=None, tag="py3-none-any", called=None):
        info = f"{name}-{version}.dist-info"
        about = [f"Name: {called or name}", f"Version: {version}", *(f"Requires-Dist: {need}" for need in needs)]
        content = (files or {f"{name}/__init__.py": f"version = '{version}'"}) | {
            f"{info}/METADATA": "\n".join(["Metadata-Version: 2.4", "License-Expression: MIT", *about]),
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
            f"{info}/licenses/LICENSE": f"The licence of {name}",
            f"{info}/entry_points.txt": f"[wardgate]\n{method} = {name}\n" if method else "",
        }
        record = f"{info}/RECORD,,\n"
        with zipfile.ZipFile(wheel := tmp_path / f"{name}-{version}-{tag}.whl", "w") as archive:
            for path, text in content.items():
                archive.writestr(path, text)
                digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
                record += f"{path},sha256={digest},{len(text)}\n"
            archive.writestr(f"{info}/RECORD", record)
        return wheel

    return make_wheel
