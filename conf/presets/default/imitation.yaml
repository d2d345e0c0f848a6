- when: {reward: gail, algo: ppo}
  reward: {n_updates: 16}

- when: {reward: airl, algo: ppo}
  reward: {n_updates: 16}

- when: {reward: gail, algo: dqn}
  reward: {n_updates: 2}

- when: {reward: gail, observations: image}
  reward: {batch_size: 32, learning_rate: 3.0e-4}

- when: {reward: airl, observations: image}
  reward: {batch_size: 32, learning_rate: 3.0e-4}

- when: {reward: [gail, airl], algo: [sac, td3]}
  algo: {lr_schedule: linear}
