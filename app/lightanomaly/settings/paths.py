"""Locations of state directories and shipped files. `LIGHTANOMALY_HOME` overrides the defaults."""

import os
from pathlib import Path

import platformdirs

DEMO_NAME = "Demo (synthetic)"
_APP_NAME = "lightanomaly"


def get_home_override() -> Path | None:
    """Return the directory in `LIGHTANOMALY_HOME`, or None if the default directories are used."""
    home = os.environ.get("LIGHTANOMALY_HOME")
    return Path(home).expanduser() if home else None


def get_config_directory() -> Path:
    """Return the directory of the settings and secrets files."""
    return get_home_override() or platformdirs.user_config_path(_APP_NAME, appauthor=False)


def get_data_directory() -> Path:
    """Return the directory of persistent data: incidents, clips, scans and trained models."""
    return get_home_override() or platformdirs.user_data_path(_APP_NAME, appauthor=False)


def get_cache_directory() -> Path:
    """Return the directory of data that can be recomputed."""
    home = get_home_override()
    return home / "cache" if home else platformdirs.user_cache_path(_APP_NAME, appauthor=False)


def get_log_directory() -> Path:
    """Return the directory of log files."""
    home = get_home_override()
    return home / "logs" if home else platformdirs.user_log_path(_APP_NAME, appauthor=False)


def get_user_models_directory() -> Path:
    """Return the directory of trained and imported model bundles."""
    return get_data_directory() / "models"


def _get_bundled_directory(name: str) -> Path:
    """Return the data directory `name` in the installed package, or else in the source checkout."""
    package = Path(__file__).resolve().parent.parent
    installed_path = package / "_shipped" / name
    return installed_path if installed_path.is_dir() else package.parent.parent / name


def get_shipped_models_directory() -> Path:
    """Return the directory of the model bundles that ship with the package."""
    return _get_bundled_directory("models")


def get_resources_directory() -> Path:
    """Return the directory of the resource files that ship with the package."""
    return _get_bundled_directory("resources")


def get_demo_path() -> Path:
    """Return the path of the synthetic demo clip."""
    return get_resources_directory() / "demo.mp4"
