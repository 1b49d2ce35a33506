# The global stream alone, on a folder of class folders: GLP's first stage.
model: gas_net

attack: none
val_attack: false
drop: 0.2
smoothing: 0.1

epochs: 20
opt: adamw
lr: 2.0e-3
weight_decay: 0.05
