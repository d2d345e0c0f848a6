# A bonus for reaching what is many steps away from all that the episode remembers. Steps are env steps.
name: episodic_curiosity
scale: 0.03 # the bonus is scale * (0.5 + additive - similarity)
additive: 0.5 # 0.5 never pays for ending an episode; 0 is for episodes of fixed length

memory_size: 200
aggregation: percentile # of the memory's scores, to one similarity: the 90th; max; nth_largest, the 10th; relative_count
replacement: fifo # in a full memory; or random
threshold: 0.5 # a frame is remembered if its similarity is below this

source: auto # observation, or camera; auto is the camera if the env has one and observes no image
encoder: small # or resnet18, for images
embedding_size: 32
comparator: distance # or dot, or mlp on both embeddings
comparator_arch: [64, 64] # for mlp
path: null # a run folder or its reachability.safetensors, which then decides the four above

training: online # all through the run; offline is on the warm-up only, or never if there is a path
warmup_steps: 16384 # no bonus is paid before this, unless there is a path
buffer_steps: 32768 # the network trains each time that so many new frames are in
epochs: 10 # each over new pairs
batch_size: 64
learning_rate: 1.0e-3
weight_decay: 0.0 # times the sum of the squared convolution kernels
freeze_embedding: false
k: 5 # near pairs are at most so many steps apart
gap: 25 # and far ones more than this
pairs: across # far pairs span episodes; disjoint, stride_5, stride_k and balanced stay within one
