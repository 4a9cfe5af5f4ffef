# dvcray train examples/dvcray-example/tagger.yaml data.features=TABLE data.train=LABELS
name: tagger
trainer: {epochs: 20, batch_size: 8}
optimizer: {learning_rate: 1.0e-2, schedule: cosine}
model: {kind: tagger}
