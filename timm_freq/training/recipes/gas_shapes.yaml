# Makes gas_net.shapes from the folder that experiments/navon.py draws.
model: gas_net
scale: [0.9, 1.0]  # A smaller crop would cut the shape.

attack: none
val_attack: false
drop: 0.2

epochs: 6
batch_size: 32
opt: adamw
lr: 2.0e-3
weight_decay: 0.05
warmup_epochs: 0.5
