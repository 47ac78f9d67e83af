"""Which of NVIDIA's wheels are loaded."""

from tandem._nvrtc import newest_wheels


def test_the_newest_usable_wheel_of_each_major_version_is_chosen(tmp_path):
    homes = {version: tmp_path / version for version in ("12.1", "12.4", "12.10", "12.9", "13.0")}
    for version, home in homes.items():
        folder = home / "nvidia" / ("cu13" if version == "13.0" else "cuda_nvrtc") / "lib"
        folder.mkdir(parents=True)
        (folder / f"libnvrtc-builtins.so.{version}").touch()

    def chosen(*versions):
        wheels = newest_wheels([str(homes[version]) for version in versions])
        return [(library.relative_to(tmp_path).parts[0], library.name) for _, library in wheels]

    assert chosen("12.1") == []
    assert chosen("12.1", "12.4") == [("12.4", "libnvrtc.so.12")]
    assert chosen(*homes) == [("12.10", "libnvrtc.so.12"), ("13.0", "libnvrtc.so.13")]
