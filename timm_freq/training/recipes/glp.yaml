# GLP in two stages: the global stream alone, then one head over both frozen streams. The result is not robust.
model: glp_net
pretrained: true
stream_recipe: gas

head_only: true
attack: none
drop: 0.2
smoothing: 0.1  # Without it the head overfits the global features.

epochs: 20
opt: adamw
lr: 1.0e-3
weight_decay: 0.05
