_target_: hydra_plugins.rlfb_launcher.ProcessLauncher
n_jobs: null # jobs at once; null is one per core
