"""Install an outside plugin for one test, as a wheel would lay it out."""

import os


def install_plugin(folder, monkeypatch, method, source):
    """Returns the path of the plugin's code."""
    package, info = folder / f"outside_{method}", folder / f"outside_{method}-1.0.dist-info"
    package.mkdir()
    info.mkdir()
    (package / "__init__.py").write_text(source, encoding="utf-8")
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: outside-{method}\nVersion: 1.0\n", encoding="utf-8")
    (info / "entry_points.txt").write_text(f"[wardgate]\n{method} = {package.name}\n", encoding="utf-8")
    (info / "RECORD").write_text(f"{package.name}/__init__.py,,\n", encoding="utf-8")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    return package / "__init__.py"
