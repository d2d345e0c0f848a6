defaults:
  - sampler: tpe

_target_: hydra_plugins.rlfb_sweeper.RlfbSweeper
_recursive_: false

n_trials: null # per study; null is a grid, unless search= or an interval(...) makes it a search of 20
n_jobs: null # jobs at once; null is hydra.launcher.n_jobs, which is one per core, or 4 through submitit
params: {} # key: sweep, as on the command line, which wins
conditional: [] # entries {when: {key: value or [values]}, params: {key: sweep}}
default_space: false # also search what the chosen components declare, apart from the keys that you set

objective: null # a final metric, labels, env_steps or wall_seconds, or a list of them; null is the env's headline
direction: null # maximize or minimize, or a list of them; null is each metric's own
n_seeds: 1 # a trial's score is the mean over this many runs; seed=a,b,c names them instead
pruner: halving # or median, or null
warmup: 0.3 # the share of a run before which it is never pruned
confirm_trials: 3 # this many of the best are run again, beside the defaults; 0 skips that
confirm_seeds: 3 # on this many fresh seeds each

storage: null # null is study.db in the sweep folder; or a .db file, a .log journal file, or a database URL
study_name: null # null is a digest of the search
