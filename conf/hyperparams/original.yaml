# The values of the published script for this env and reward; refused where there is none.
presets: shipped # in ../presets/original
