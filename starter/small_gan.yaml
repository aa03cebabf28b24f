# Fashion-MNIST is fetched on first use. For your own pictures, pass --data FOLDER.
model: small_gan
width: 32

steps: 1000
batch_size: 128
towers: 2

data:
  dataset: fashion-mnist
