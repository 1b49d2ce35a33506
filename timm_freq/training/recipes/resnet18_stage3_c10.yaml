# The third of the four runs that make fpcm_resnet18.nfgsm_trades_c10: two-step TRADES.
# It follows `-c resnet18_stage2_c10 --experiment c10_stage2`.
model: fpcm_resnet18
initial_checkpoint: output/train/c10_stage2/milestone-7.pth.tar
dataset: torch/cifar10
seed: 44

attack: pgd
attack_steps: 2
attack_step_size: 8/255
objective: trades
trades_weight: 6
eps: 8/255
crop_padding: 3

epochs: 3
batch_size: 256
opt: nmuon
lr: 1.2e-3
weight_decay: 0.2
sched: wsd
warmup_epochs: 0.15
decay_epochs: 2.5
lr_decay_fn: linear
min_lr: 2.0e-4
model_ema: true
model_ema_decay: 0.99
