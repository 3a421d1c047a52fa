"""Remove what no step can use. The numerical libraries stay whole, since an outside plugin may need any part."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from kit_build.targets import Target

QT_MODULES = ("Core", "Gui", "Widgets", "Svg", "PrintSupport")  # those that the window may import
_QT_BENEATH = ("DBus", "OpenGL", "XcbQpa", "WaylandClient", "WlShellIntegration")
_QT_PLUGINS = re.compile(
    r"iconengines|imageformats|platform(s|themes|inputcontexts)|printsupport|styles|wayland-(decoration-client|shell.*)"
)
_OF_PYTHON = """
    include Library libs man share ssl Scripts Tools compiler_compat x86_64-* *.pdb
    lib/*.a lib/cmake lib/pkgconfig lib/libpython* lib/libitm* lib/libquadmath*
"""
_OF_LIBRARY = "config-* ensurepip idlelib lib2to3 test tkinter turtle.py turtledemo venv curses"
_OF_EXTENSIONS = "_tkinter* readline* _curses* _test* *_test.* xxlimited*"
_OF_PACKAGES = """
    bin *.pth *.dist-info/licenses *.dist-info/direct_url.json **/tests **/*.pyi **/*.a **/*.lib
    torch/include torch/share torch/test torch/lib/*test* torch/lib/*backend_with_compiler* torch/lib/*aoti_custom_ops*
    pyarrow/include pyarrow/src pyarrow/*_flight* pyarrow/*_azure* pyarrow/*_gcs* pyarrow/*_s3*
    PySide6/doc PySide6/glue PySide6/include PySide6/lib PySide6/scripts PySide6/typesystems PySide6/*.exe PySide6/*.app
    PySide6/**/qml PySide6/**/translations PySide6/**/metatypes PySide6/**/libexec PySide6/resources
    PySide6/*qml* PySide6/assistant PySide6/designer PySide6/linguist PySide6/lrelease PySide6/lupdate PySide6/opengl32*
    PySide6/**/plugins/*/*vnc* PySide6/**/plugins/*/*virtualkeyboard* PySide6/**/plugins/*/*qpdf* PySide6/**/*eglfs*
    PySide6/**/plugins/*/*qtiff* PySide6/**/plugins/*/*qwebp*
"""


def unneeded(target: Target, kit: Path) -> Iterator[Path]:
    packages = kit / target.site_packages
    listed = {"python": _OF_PYTHON, target.library: _OF_LIBRARY, target.extensions: _OF_EXTENSIONS}
    for folder, patterns in (listed | {target.site_packages: _OF_PACKAGES}).items():
        for pattern in patterns.split():
            yield from (kit / folder).glob(pattern)
    yield from kit.rglob("__pycache__")
    yield from (path for path in kit.glob("python/bin/*") if path != kit / target.python)
    yield from (path for path in packages.glob("torch/bin/*") if path.name != "torch_shm_manager")
    for path in (*packages.glob("PySide6/*"), *packages.glob("PySide6/Qt/lib/*")):
        module = re.match(r"(?:lib)?Qt6?(\w+)\.", path.name)
        if module and module[1] not in QT_MODULES + _QT_BENEATH:
            yield path
    yield from (path for path in packages.glob("PySide6/**/plugins/*") if not _QT_PLUGINS.fullmatch(path.name))


def trim(target: Target, kit: Path) -> None:
    for path in list(unneeded(target, kit)):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
