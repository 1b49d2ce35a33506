# The second of the four runs that make fpcm_resnet18.nfgsm_trades_c10: more N-FGSM, at the full size.
# It follows `-c resnet18_nfgsm_c10 --experiment c10_stage1`.
model: fpcm_resnet18
initial_checkpoint: output/train/c10_stage1/export/model.safetensors
dataset: torch/cifar10
seed: 43

attack: n-fgsm
objective: ce
eps: 8/255
attack_noise: 1.5
crop_padding: 3
smoothing: 0.1

epochs: 9
stop_epoch: 7  # Held-out PGD accuracy has levelled off by then, and the next run carries on the decay.
save_epochs: [7]
batch_size: 256
opt: nmuon
lr: 3.0e-3
weight_decay: 0.2
sched: wsd
warmup_epochs: 0.25
decay_epochs: 7
lr_decay_fn: linear
min_lr: 1.0e-3
model_ema: true
model_ema_decay: 0.99
