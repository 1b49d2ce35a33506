# The last of the four runs that make fpcm_resnet18.nfgsm_trades_c10: two-step TRADES with squared errors.
# It follows `-c resnet18_stage3_c10 --experiment c10_stage3`.
model: fpcm_resnet18
initial_checkpoint: output/train/c10_stage3/last.pth.tar
dataset: torch/cifar10
seed: 46

attack: pgd
attack_steps: 2
attack_step_size: 8/255
objective: trades
trades_loss: squared
trades_weight: 6
eps: 8/255
crop_padding: 3

epochs: 5
batch_size: 256
opt: nmuon
lr: 1.2e-3
weight_decay: 0.2
sched: wsd
warmup_epochs: 0.15
decay_epochs: 4.5
lr_decay_fn: linear
min_lr: 1.0e-4
eval_metric: top1  # All five epochs are within 0.4 points under PGD.
model_ema: true
model_ema_decay: 0.99
