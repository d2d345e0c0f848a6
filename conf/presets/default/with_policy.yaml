# A policy that is chosen without an algorithm brings its own.
- when: {policy: [cnn, mlp]}
  algo: {name: ppo}

- when: {policy: [lstm, lnlstm]}
  algo: {name: recurrent_ppo}

- when: {policy: lnlstm, algo: recurrent_ppo}
  algo: {lstm_hidden_size: 256}

- when: {policy: cnn, env: doom_mywayhome} # its usual frames are too small for these convolutions
  env: {frame_size: [84, 84]}
