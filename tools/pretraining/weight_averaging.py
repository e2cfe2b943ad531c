"""Averages the folds' person detectors, which share an initial checkpoint, into the shipped one."""

import argparse
from pathlib import Path

import numpy as np

from tools.pretraining.folds import FOLDS


def average_fold_weights(work_directory: Path) -> None:
    """Write people-all.npz, the mean of the people-foldN.npz files."""
    files = [np.load(work_directory / f"people-fold{fold}.npz") for fold in FOLDS]
    np.savez(
        work_directory / "people-all.npz",
        **{n: np.mean([file[n] for file in files], axis=0) for n in files[0]},
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    average_fold_weights(parser.parse_args().work)
