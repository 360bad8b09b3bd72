/*
 * ZeRO-style training in plain MPI. Each rank keeps a shard of every weight and of its optimizer
 * state. A step broadcasts a batch, gathers the weights and reduce-scatters their gradients.
 *
 *   mpirun zero-train [duplicate-gather] [bucket-reuse] [short-batch]
 *
 * Each argument takes out the repair of a bug that a real framework shipped. With none, the
 * program is legal MPI, and the control: a bug has bitten if the run ends with other weights.
 */
#include "corpus.h"
#include "model.h"

#include <inttypes.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 1200, BATCH = 128, EPOCHS = 4, NO_SAMPLE = -1, BUCKETS = 2 };

/* The weights are those of the layers, and then the embedding. */
enum { EMBEDDING = LAYERS, WEIGHTS };

_Static_assert(SAMPLES % BATCH != 0, "an epoch ends with a short batch");
_Static_assert(BATCH *WIDTH <= WEIGHT_SIZE, "a batch's activations fit in a weight's block");

#define LAG_SECONDS 0.003

typedef struct {
    bool duplicate_gather, bucket_reuse, short_batch;
} bugs_t;

typedef struct {
    float *shard, *gradient, *squares; /* this rank's part */
    float *whole;                      /* gathered in each step */
} weight_t;

typedef struct {
    bugs_t bugs;
    int rank, ranks, shard_size;
    weight_t weights[WEIGHTS];
    float *block; /* holds the embedding for the lookup, and then the first layer's inputs */
    float *buckets[BUCKETS], *embedding_gradient;

    unsigned char text[SAMPLES + CONTEXT];
    int order[SAMPLES]; /* of this epoch, known to rank 0 only */
    int batch[BATCH], batch_size;
    int rows; /* this rank's samples of the batch */
    const unsigned char *contexts[BATCH];
    vector_t outputs[LAYERS][BATCH], errors[BATCH];
} trainer_t;

static float *allocate_floats(int count)
{
    float *floats = calloc((size_t)count, sizeof *floats);

    if (floats == NULL) {
        fputs("zero-train: out of memory\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        abort();
    }
    return floats;
}

static void set_up(trainer_t *t)
{
    uint64_t seed = 2;

    t->shard_size = (WEIGHT_SIZE + t->ranks - 1) / t->ranks;

    int padded = t->shard_size * t->ranks;
    for (int w = 0; w < WEIGHTS; w++) {
        weight_t *weight = &t->weights[w];

        weight->shard = allocate_floats(t->shard_size);
        weight->gradient = allocate_floats(t->shard_size);
        weight->squares = allocate_floats(t->shard_size);
        weight->whole = allocate_floats(padded);
        for (int i = 0; i < WEIGHT_SIZE; i++) {
            float value = 0.2f * ((float)next_random(&seed) / (float)UINT32_MAX - 0.5f);

            if (i / t->shard_size == t->rank) {
                weight->shard[i % t->shard_size] = value;
            }
        }
    }
    for (int b = 0; b < BUCKETS; b++) {
        t->buckets[b] = allocate_floats(padded);
    }
    t->block = allocate_floats(padded);
    t->embedding_gradient = allocate_floats(padded);
    corpus_generate(t->text, sizeof t->text);
}

static void tear_down(trainer_t *t)
{
    free(t->embedding_gradient);
    free(t->block);
    for (int b = 0; b < BUCKETS; b++) {
        free(t->buckets[b]);
    }
    for (int w = 0; w < WEIGHTS; w++) {
        free(t->weights[w].whole);
        free(t->weights[w].squares);
        free(t->weights[w].gradient);
        free(t->weights[w].shard);
    }
}

static void shuffle(int *order, uint64_t seed)
{
    for (int i = 0; i < SAMPLES; i++) {
        int other = (int)(next_random(&seed) % (uint32_t)(i + 1));

        order[i] = order[other];
        order[other] = i;
    }
}

/* Only rank 0 knows where the epoch ends. The others expect a full batch, and skip NO_SAMPLE. */
static void share_batch(trainer_t *t, int first)
{
    int count = BATCH;

    if (t->rank == 0) {
        for (int i = 0; i < BATCH; i++) {
            t->batch[i] = first + i < SAMPLES ? t->order[first + i] : NO_SAMPLE;
        }
        /* The bug: the padding is not sent, so the others keep samples of the batch before. */
        if (t->bugs.short_batch && first + BATCH > SAMPLES) {
            count = SAMPLES - first;
        }
    }
    MPI_Bcast(t->batch, count, MPI_INT, 0, MPI_COMM_WORLD);

    t->rows = t->batch_size = 0;
    for (int i = 0; i < BATCH && t->batch[i] != NO_SAMPLE; i++) {
        t->batch_size++;
        if (i % t->ranks == t->rank) {
            t->contexts[t->rows++] = t->text + t->batch[i];
        }
    }
}

/* Stands for what makes one rank late in a real job, while a progress thread keeps MPI going. */
static void lag_on_rank_0(const trainer_t *t)
{
    double end = MPI_Wtime() + LAG_SECONDS;
    int found;

    while (t->rank == 0 && MPI_Wtime() < end) {
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
}

static void gather(const trainer_t *t, int weight, float *whole, MPI_Request *request)
{
    MPI_Iallgather(t->weights[weight].shard, t->shard_size, MPI_FLOAT, whole, t->shard_size,
                   MPI_FLOAT, MPI_COMM_WORLD, request);
}

static const float *layer_input(const trainer_t *t, int layer, int row)
{
    return layer == 0 ? t->block + (size_t)row * WIDTH : t->outputs[layer - 1][row];
}

/* Looks up the batch in the embedding, and then releases its block for the activations. */
static void embed(trainer_t *t, MPI_Request *duplicate)
{
    vector_t embedded[BATCH];
    MPI_Request request;

    gather(t, EMBEDDING, t->block, &request);
    lag_on_rank_0(t);
    /*
     * The bug: the prefetcher meets the tied weight again under the head's name, and does not see
     * that it is on its way. This gather lands after the block has been given to the activations.
     */
    if (t->bugs.duplicate_gather) {
        gather(t, EMBEDDING, t->block, duplicate);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    for (int row = 0; row < t->rows; row++) {
        embed_forward(t->block, t->contexts[row], embedded[row]);
    }
    memcpy(t->block, embedded, (size_t)t->rows * sizeof *embedded);
}

/* Returns the sum of the losses of this rank's samples. */
static double forward(trainer_t *t)
{
    MPI_Request duplicate = MPI_REQUEST_NULL, next;
    double loss = 0;

    embed(t, &duplicate);
    gather(t, 0, t->weights[0].whole, &next);
    for (int layer = 0; layer < LAYERS; layer++) {
        /* Each weight travels while the layer before it computes. The last is the head's. */
        MPI_Wait(&next, MPI_STATUS_IGNORE);
        gather(t, layer + 1, t->weights[layer + 1].whole, &next);
        for (int row = 0; row < t->rows; row++) {
            layer_forward(t->weights[layer].whole, layer_input(t, layer, row),
                          t->outputs[layer][row]);
        }
    }
    MPI_Wait(&next, MPI_STATUS_IGNORE);
    MPI_Wait(&duplicate, MPI_STATUS_IGNORE);

    memset(t->embedding_gradient, 0, WEIGHT_SIZE * sizeof(float));
    for (int row = 0; row < t->rows; row++) {
        loss += head_loss(t->weights[EMBEDDING].whole, t->outputs[LAYERS - 1][row],
                          t->contexts[row][CONTEXT], t->errors[row], t->embedding_gradient);
    }
    return loss;
}

static void reduce_gradient(trainer_t *t, int weight, const float *whole, MPI_Request *request)
{
    MPI_Ireduce_scatter_block(whole, t->weights[weight].gradient, t->shard_size, MPI_FLOAT, MPI_SUM,
                              MPI_COMM_WORLD, request);
}

/* The layers' gradients take turns in the buckets, and travel while the next is computed. */
static void backward(trainer_t *t)
{
    MPI_Request requests[WEIGHTS];

    for (int layer = LAYERS - 1; layer >= 0; layer--) {
        float *bucket = t->buckets[layer % BUCKETS];

        /* The bug: without this wait, a bucket is refilled while its reduction still reads it. */
        if (!t->bugs.bucket_reuse && layer + BUCKETS < LAYERS) {
            MPI_Wait(&requests[layer + BUCKETS], MPI_STATUS_IGNORE);
        }
        memset(bucket, 0, WEIGHT_SIZE * sizeof(float));
        for (int row = 0; row < t->rows; row++) {
            layer_backward(t->weights[layer].whole, layer_input(t, layer, row),
                           t->outputs[layer][row], t->errors[row], bucket);
        }
        reduce_gradient(t, layer, bucket, &requests[layer]);
    }
    for (int row = 0; row < t->rows; row++) {
        embed_backward(t->contexts[row], t->errors[row], t->embedding_gradient);
    }
    reduce_gradient(t, EMBEDDING, t->embedding_gradient, &requests[EMBEDDING]);
    MPI_Waitall(WEIGHTS, requests, MPI_STATUSES_IGNORE);
}

/* Returns the mean loss over the epoch. */
static double train_epoch(trainer_t *t, int epoch)
{
    double loss = 0;

    if (t->rank == 0) {
        shuffle(t->order, (uint64_t)epoch);
    }
    for (int first = 0; first < SAMPLES; first += BATCH) {
        share_batch(t, first);
        loss += forward(t);
        backward(t);
        for (int w = 0; w < WEIGHTS; w++) {
            weight_t *weight = &t->weights[w];

            optimize(weight->shard, weight->squares, weight->gradient, t->shard_size,
                     t->batch_size);
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, &loss, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return loss / SAMPLES;
}

/* The sum of the ranks' FNV-1a hashes of their shards. */
static uint64_t hash_weights(const trainer_t *t)
{
    uint64_t hash = 0xcbf29ce484222325u;

    for (int w = 0; w < WEIGHTS; w++) {
        const unsigned char *bytes = (const unsigned char *)t->weights[w].shard;

        for (size_t i = 0; i < (size_t)t->shard_size * sizeof(float); i++) {
            hash = (hash ^ bytes[i]) * 0x100000001b3u;
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, &hash, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    return hash;
}

static bool parse_bugs(bugs_t *bugs, int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "duplicate-gather") == 0) {
            bugs->duplicate_gather = true;
        } else if (strcmp(argv[i], "bucket-reuse") == 0) {
            bugs->bucket_reuse = true;
        } else if (strcmp(argv[i], "short-batch") == 0) {
            bugs->short_batch = true;
        } else {
            return false;
        }
    }
    return true;
}

int main(int argc, char **argv)
{
    static trainer_t trainer;
    trainer_t *t = &trainer;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &t->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &t->ranks);
    if (!parse_bugs(&t->bugs, argc, argv)) {
        if (t->rank == 0) {
            fputs("Usage: zero-train [duplicate-gather] [bucket-reuse] [short-batch]\n", stderr);
        }
        MPI_Finalize();
        return 2;
    }

    set_up(t);
    for (int epoch = 1; epoch <= EPOCHS; epoch++) {
        double loss = train_epoch(t, epoch);

        if (t->rank == 0) {
            printf("epoch %d loss %.4f\n", epoch, loss);
        }
    }

    uint64_t hash = hash_weights(t);
    if (t->rank == 0) {
        printf("weights %016" PRIx64 "\n", hash);
    }
    tear_down(t);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
