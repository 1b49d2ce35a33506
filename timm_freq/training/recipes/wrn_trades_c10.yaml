# TRADES for the wide networks, on the FPCM paper's schedule. It needs a GPU, and has not been run to the end.
model: fpcm_wrn34_10
dataset: torch/cifar10

attack: pgd
objective: trades
eps: 8/255
attack_steps: 10
trades_weight: 6

epochs: 60
batch_size: 128
opt: momentum
lr: 0.1
weight_decay: 5.0e-4
sched: multistep
decay_milestones: [42, 54]
warmup_epochs: 5
warmup_lr: 0.01
amp: true
