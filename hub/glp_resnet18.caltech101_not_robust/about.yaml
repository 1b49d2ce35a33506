dataset_name: Caltech101
notes: |
  Caltech101 is by Fei-Fei, Fergus and Perona. Its 101 classes were dealt into 5,205 training, 1,736 validation and 1,736
  test images. These commands repeat the split and the run:

  ```bash
  python experiments/split_folder.py 101_ObjectCategories DIR --without BACKGROUND_Google
  python train.py -c glp --model-kwargs backbone=resnet18.tv_in1k --stream-from gas_net.caltech101_not_robust --data-dir DIR
  ```

  Most of the data set's objects are centred and in one pose, so expect less on other photos. The classes `Faces` and
  `Faces_easy` hold crops of the same photographs, on both sides of the split.
  The backbone saw ImageNet, which may hold some of these test images.
