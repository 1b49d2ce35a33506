dataset_name: Generated shapes
notes: |
  `python experiments/navon.py draw DIR` draws the 3,000 plain shapes, and the 600 compound figures that chose the epoch.
  `python train.py -c gas_shapes --data-dir DIR` repeats the run, and `python experiments/navon.py score gas_net.shapes`
  scores it on 4,152 compound figures from a second generator. The manual's page on GAS and GLP has that result.

  It knows upright shapes on an even ground, and fits only 88% of its own plain training shapes.
