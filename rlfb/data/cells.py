"""The cells of a grid that episodes visit."""

from typing import Any

import numpy as np

Cell = tuple[int, ...]


class Visits:
    """One set of cells per env. Floor division makes those that touch an axis as wide as the others."""

    def __init__(self, n_envs: int, cell_size: float) -> None:
        self.cell_size = cell_size
        self.cells: list[set[Cell]] = [set() for _ in range(n_envs)]

    def start(self, rows: np.ndarray, positions: np.ndarray) -> None:
        for row in rows:
            self.cells[row] = set()
        self.enter(rows, positions)

    def enter(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Whether each position is in a cell that its episode has not visited before."""
        is_new = np.zeros(len(rows), bool)
        for i, cell in enumerate(map(tuple, (positions // self.cell_size).astype(int).tolist())):
            is_new[i] = cell not in self.cells[rows[i]]
            self.cells[rows[i]].add(cell)
        return is_new

    def trace(self, row: int) -> dict[str, Any]:
        return {"cell_size": self.cell_size, "cells": sorted(self.cells[row])}
