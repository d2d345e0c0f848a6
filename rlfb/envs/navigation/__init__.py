"""A small robot crosses a furnished room, past a person: the task of de Heuvel et al. (IROS 2025), in 2D."""
