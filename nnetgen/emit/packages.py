"""--package: a model's sources as a library for Arduino, ESP-IDF or Zephyr."""

from nnetgen.emit.rendering import render
from nnetgen.emit.sources import Files
from nnetgen.options import CodeOptions, Package
from nnetgen.plan import Plan

SOURCES = "src"
# The other files of each. The template PACKAGE.j2 writes the part of that name.
_LAYOUTS: dict[Package, dict[str, str]] = {
    "arduino": {
        "library.properties": "properties",
        "library.json": "platformio",
        "examples/SelfTest/SelfTest.ino": "sketch",
    },
    "esp-idf": {
        "CMakeLists.txt": "component",
        "idf_component.yml": "manifest",
        "examples/self_test/CMakeLists.txt": "project",
        "examples/self_test/sdkconfig.defaults": "settings",
        "examples/self_test/main/CMakeLists.txt": "main_component",
        "examples/self_test/main/main.c": "main",
    },
    "zephyr": {
        "zephyr/module.yml": "module",
        "CMakeLists.txt": "library",
        "Kconfig": "kconfig",
        "samples/self_test/CMakeLists.txt": "project",
        "samples/self_test/prj.conf": "settings",
        "samples/self_test/sample.yaml": "sample",
        "samples/self_test/src/main.c": "main",
    },
}
_SPARE_STACK = 4096


def packaged(plan: Plan, files: Files, options: CodeOptions) -> Files:
    if not options.package:
        return files
    template, layout = options.package.replace("-", "_"), _LAYOUTS[options.package]
    level = "-Os" if options.optimize == "size" else "-O2"
    context = {"plan": plan, "level": level, "stack": _SPARE_STACK + _output_bytes(plan)}
    sources = files | {f"{plan.name}_self_test.h": render("self_test.h", plan=plan)}
    return {f"{SOURCES}/{name}": text for name, text in sources.items()} | {
        path: render(template, part=part, **context) for path, part in layout.items()
    }


def _output_bytes(plan: Plan) -> int:
    """The self-test keeps the outputs on its stack. Stacks are a multiple of 16 bytes."""
    return sum(
        -(-port.size * (entry.stream.most_out_steps if entry.stream else 1) // 4) * 16
        for entry in plan.entries
        for port in entry.outputs
    )
