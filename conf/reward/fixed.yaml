# A reward model that does not change.
name: fixed
path: null # a run folder, a folder that `rlfb fit-reward` wrote, or a model file
