# balance * (scale * model + offset) + (1 - balance) * scale_old * task, as in the navigation study.
name: balanced
model: null # the name of the model; experiment=navigation uses the condition
model_dir: null # holds NAME-rewardmodel, NAME.safetensors or a run folder NAME; null simulates a teacher
baseline: BL # under this name, or if balance or scale is 0, the reward is scale_old * task
balance: 0.2
scale: 1.0
offset: 0.0
scale_old: 1.0
tastes: {} # without model_dir: which of the env's simulated teachers stands in for each name
simulated_queries: 3000
