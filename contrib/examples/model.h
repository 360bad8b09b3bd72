/*
 * The arithmetic of a tiny language model, one sample at a time and without MPI. It predicts a
 * character from those before it: an embedding, residual ReLU layers, and a head that is tied to
 * the embedding. The vocabulary is ASCII, so every weight is a square matrix of the same size.
 */
#ifndef ZS_EXAMPLES_MODEL_H
#define ZS_EXAMPLES_MODEL_H

enum { WIDTH = 128, WEIGHT_SIZE = WIDTH * WIDTH, LAYERS = 4, CONTEXT = 4 };

typedef float vector_t[WIDTH];

void embed_forward(const float *embedding, const unsigned char *context, float *output);
void embed_backward(const unsigned char *context, const float *error, float *gradient);

void layer_forward(const float *weight, const float *input, float *output);

/* Adds to GRADIENT, and turns ERROR from the loss's derivative by OUTPUT into that by INPUT. */
void layer_backward(const float *weight, const float *input, const float *output, float *error,
                    float *gradient);

/* Returns the cross-entropy of predicting NEXT. Adds to GRADIENT, and sets ERROR for INPUT. */
double head_loss(const float *embedding, const float *input, int next, float *error,
                 float *gradient);

/* One step of RMSProp. SQUARES holds the running mean of each gradient's square. */
void optimize(float *weights, float *squares, const float *gradients, int count, int samples);

#endif
