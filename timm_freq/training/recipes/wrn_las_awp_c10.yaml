# LAS with AWP, on the FPCM paper's schedule for the wide networks. --model picks another.
model: fpcm_wrn34_10
dataset: torch/cifar10

attack: las
objective: ce
eps: 8/255
awp: true
awp_gamma: 0.01
las_eps: [7/255, 8/255, 9/255, 10/255, 11/255, 12/255, 13/255, 14/255, 15/255]
las_step_sizes: [2/255, 3/255, 4/255, 5/255]
las_steps: [8, 9, 10, 11, 12, 13, 14, 15, 16]
las_interval: 1
las_robust_weight: 1
las_clean_weight: 1

epochs: 60
lr: 0.1
weight_decay: 5.0e-4
decay_milestones: [42, 54]
warmup_epochs: 5
warmup_lr: 0.01
batch_size: 128
opt: momentum
sched: multistep
