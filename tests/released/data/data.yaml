train: train
val: val
names: ['inclusion', 'patches', 'scratches']
