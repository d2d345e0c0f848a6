# Without convolutions an update costs little, and a predictor that keeps up finds more.
- when: {reward: icm, observations: vector}
  reward: {update_proportion: 2.0}

- when: {reward: rnd, observations: vector}
  reward: {update_proportion: 2.0}
