# Later entries win, and the command line wins over all of them. Intervals are in env steps.
defaults:
  - _self_
  - env: gym
  - algo: null # chosen from the env, unless you choose
  - reward: env
  - preset: resolved # filled in by rlfb.config.resolve from the hyperparams files
  - hyperparams: default
  - experiment: null
  - override hydra/launcher: processes
  - override hydra/sweeper: rlfb

condition: null # a name for this arm of a comparison; W&B groups runs by it
seed: 0
total_timesteps: 100000
n_envs: 8
device: auto # CUDA for image observations if there is one, else the CPU
threads: auto # one for vector observations; for images, this job's share of all cores but one, at most 8
workers: auto # processes beside this one that step a Gymnasium env; auto uses spare cores for a slow one
plugins: [] # .py files or modules that register components
log_every: null # null is 1% of the run

eval:
  n_episodes: auto # before and after training; auto is 100, or fewer if they take over auto_steps
  auto_steps: 100000
  n_episodes_during: 10
  every: null # null is 10% of the run
  n_envs: 20
  deterministic: true
  max_steps: 10000 # an episode is cut here if it has not ended
  seed: 0 # decides the start states; the same for every run, so that runs compare
  validation_seed: null # other start states, also played at each evaluation, on which the best checkpoint is chosen

checkpoint:
  every: null # null is 10% of the run
  every_seconds: 600 # and at least this often
  keep: 3 # step_N files, beside latest, best and initial

video:
  n_episodes: 1 # side by side; 0 turns videos off
  every: null # null is only before and after
  max_steps: 1000

wandb:
  mode: auto # online if you are logged in, else offline; or online, offline, disabled
  project: rlfb
  entity: null
  group: null # null is the condition, or else env, algo and reward
  name: null # null is the same, with the seed
  tags: []

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${rlfb.token:}
  sweep:
    dir: auto # a new folder under outputs, or for a search, the one that the same search had before
    subdir: ${hydra.job.num}
  output_subdir: null
  job:
    chdir: false
