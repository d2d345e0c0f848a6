# PPO with an LSTM. Names and meanings are sb3-contrib's unless explained.
name: recurrent_ppo
init: null # a run folder or a checkpoint file, whose policy this run starts from
learning_rate: 1.0e-3
lr_schedule: linear # down to 0 over the run; or constant
n_steps: 128
batch_size: 256 # in steps, rounded down to whole sequences
sequence_length: 32 # the most steps that are replayed in one piece; null is n_steps; never over batch_size
n_epochs: 4
gamma: 0.99
gae_lambda: 0.95
clip_range: 0.2
clip_schedule: constant # or linear: down to 0 over the run
clip_value: false # the value loss is the larger of its own and that of a value kept within clip_range of the old one
bootstrap_time_limit: true # false counts nothing after a time limit, as after a termination
normalize_advantage: true
normalize_value: true # standardise value targets, whose gradient would otherwise crowd out the policy's in clipping
ent_coef: 0.0
vf_coef: 0.5
max_grad_norm: 0.5
adam_epsilon: 1.0e-5
target_kl: null
kl_coef: 0.0 # weight of KL(start policy || policy)
aux_coef: 0.0 # weight of predicting the env's grounding targets from the encoder's output
aux_batch_size: 256 # the most steps of a minibatch that this loss is taken on
normalize_observations: false # by running mean and deviation; never images
policy: lstm # or lnlstm, with layer norms; board_lstm; or a registered one
lstm_form: sb3 # or baselines: both heads read and train one LSTM, and weights start orthogonal
lstm_hidden_size: 64
n_lstm_layers: 1
enable_critic_lstm: true # the critic has an LSTM of its own
shared_lstm: false # the critic reads the actor's, without training it; with neither, it has no memory
net_arch: [64, 64] # after the LSTM
activation: tanh
log_std_init: 0.0
