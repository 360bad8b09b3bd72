#include "model.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

#define LEARNING_RATE 0.002f
#define DECAY 0.9f
#define EPSILON 1e-6f

static float dot(const float *a, const float *b)
{
    float sum = 0;

    for (size_t i = 0; i < WIDTH; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

static void add_scaled(float *restrict sum, float scale, const float *restrict term)
{
    for (size_t i = 0; i < WIDTH; i++) {
        sum[i] += scale * term[i];
    }
}

/* A character's vector is rotated by its place in the context, so that order counts. */
static size_t embedding_index(const unsigned char *context, size_t place, size_t i)
{
    return (size_t)context[place] * WIDTH + (i + place * (WIDTH / CONTEXT)) % WIDTH;
}

void embed_forward(const float *embedding, const unsigned char *context, float *output)
{
    memset(output, 0, sizeof(vector_t));
    for (size_t place = 0; place < CONTEXT; place++) {
        for (size_t i = 0; i < WIDTH; i++) {
            output[i] += embedding[embedding_index(context, place, i)];
        }
    }
}

void embed_backward(const unsigned char *context, const float *error, float *gradient)
{
    for (size_t place = 0; place < CONTEXT; place++) {
        for (size_t i = 0; i < WIDTH; i++) {
            gradient[embedding_index(context, place, i)] += error[i];
        }
    }
}

void layer_forward(const float *weight, const float *input, float *output)
{
    for (size_t row = 0; row < WIDTH; row++) {
        output[row] = input[row] + fmaxf(0, dot(weight + row * WIDTH, input));
    }
}

void layer_backward(const float *weight, const float *input, const float *output, float *error,
                    float *gradient)
{
    vector_t output_error;

    memcpy(output_error, error, sizeof output_error);
    for (size_t row = 0; row < WIDTH; row++) {
        if (output[row] > input[row]) {
            add_scaled(gradient + row * WIDTH, output_error[row], input);
            add_scaled(error, output_error[row], weight + row * WIDTH);
        }
    }
}

double head_loss(const float *embedding, const float *input, int next, float *error,
                 float *gradient)
{
    vector_t logits;
    float largest = -INFINITY, total = 0;

    for (size_t token = 0; token < WIDTH; token++) {
        logits[token] = dot(embedding + token * WIDTH, input);
        largest = fmaxf(largest, logits[token]);
    }
    for (size_t token = 0; token < WIDTH; token++) {
        total += expf(logits[token] - largest);
    }

    float log_total = largest + logf(total);
    memset(error, 0, sizeof(vector_t));
    for (size_t token = 0; token < WIDTH; token++) {
        float slope = expf(logits[token] - log_total) - (float)(token == (size_t)next);

        add_scaled(gradient + token * WIDTH, slope, input);
        add_scaled(error, slope, embedding + token * WIDTH);
    }
    return log_total - logits[next];
}

void optimize(float *weights, float *squares, const float *gradients, int count, int samples)
{
    for (int i = 0; i < count; i++) {
        float gradient = gradients[i] / (float)samples;

        squares[i] = DECAY * squares[i] + (1 - DECAY) * gradient * gradient;
        weights[i] -= LEARNING_RATE * gradient / (sqrtf(squares[i]) + EPSILON);
    }
}
