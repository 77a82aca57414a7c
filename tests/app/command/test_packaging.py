"""pyproject.toml lists packages and data explicitly, and a wheel holds only what it lists."""

import tomllib


def test_package_list_covers_every_file(pytestconfig):
    root = pytestconfig.rootpath
    options = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]
    packaged_paths = set()
    for package in options["packages"]:
        top_package = max(filter(package.startswith, options["package-dir"]), key=len)
        subpackages = package.removeprefix(top_package).split(".")
        directory = root.joinpath(options["package-dir"][top_package], *subpackages)
        for pattern in ["*.py", *options["package-data"].get(package, [])]:
            packaged_paths.update(directory.glob(pattern))

    source_paths = {
        path
        for directory in options["package-dir"].values()
        for path in (root / directory).glob("*.yaml" if directory == "experiments" else "**/*.*")
        if "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    assert source_paths - packaged_paths == set()
