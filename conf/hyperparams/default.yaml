# rlfb's own settings, by kind of env, algorithm and reward.
algo: {name: ppo}
presets: shipped # in ../presets/default; every one whose `when` holds is applied, in the order of the files' names
