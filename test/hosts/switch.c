/*
 * The switch behind `on-hosts --delay`, which needs no netem in the kernel.
 *
 *   switch PORTS MICROSECONDS BITS_A_SECOND
 *
 * Port N is the tap device hostN, and gets the IPv4 packets whose destination ends in N. A line on
 * stdout says that the devices exist. Each port has an uplink and a downlink, which carry one frame
 * at a time, and the latency lies between the two. The switch cuts through and never drops, so a
 * lone frame takes the latency and its own time on a link.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <math.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { MOST_PORTS = 254, LARGEST_FRAME = ETHER_HDR_LEN + IP_MAXPACKET };

/* A host's cost for each message: it gets only so many frames onto a link in one latency. */
enum { FRAMES_IN_A_LATENCY = 10 };

typedef struct {
    uint8_t address[ETHER_ADDR_LEN];
    double uplink_free, downlink_free; /* from when */
} port_t;

typedef struct {
    int to;
    bool awaits_downlink;
    size_t length;
    uint8_t bytes[];
} frame_t;

/* A frame reaches its downlink, or its host. */
typedef struct {
    double time;
    frame_t *frame;
} event_t;

static int port_count;
static port_t ports[MOST_PORTS];
static struct pollfd devices[MOST_PORTS];
static double latency, bytes_a_second;
static struct {
    event_t *events; /* a binary heap, with the earliest first */
    size_t count, capacity;
} agenda;

static double seconds_now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *resize(void *memory, size_t bytes)
{
    memory = realloc(memory, bytes);
    if (!memory) {
        err(EXIT_FAILURE, "cannot keep a frame");
    }
    return memory;
}

static void schedule(frame_t *frame, double time)
{
    size_t place = agenda.count++;

    if (agenda.count > agenda.capacity) {
        agenda.capacity = 2 * agenda.count;
        agenda.events = resize(agenda.events, agenda.capacity * sizeof(event_t));
    }
    for (; place > 0 && agenda.events[(place - 1) / 2].time > time; place = (place - 1) / 2) {
        agenda.events[place] = agenda.events[(place - 1) / 2];
    }
    agenda.events[place] = (event_t){time, frame};
}

static event_t take_earliest(void)
{
    event_t *events = agenda.events;
    event_t earliest = events[0], last = events[--agenda.count];
    size_t place = 0;

    for (size_t child = 1; child < agenda.count; place = child, child = 2 * child + 1) {
        child += child + 1 < agenda.count && events[child + 1].time < events[child].time;
        if (last.time <= events[child].time) {
            break;
        }
        events[place] = events[child];
    }
    events[place] = last;
    return earliest;
}

static double seconds_on_link(const frame_t *frame)
{
    return fmax((double)frame->length / bytes_a_second, latency / FRAMES_IN_A_LATENCY);
}

/* A fabric acknowledges in its hardware, so these take no time on a link. */
static bool only_acknowledges(const struct iphdr *ip, const uint8_t *packet, size_t length)
{
    size_t offset = (size_t)ip->ihl * 4;
    struct tcphdr tcp;

    if (ip->protocol != IPPROTO_TCP || length < offset + sizeof tcp) {
        return false;
    }
    memcpy(&tcp, packet + offset, sizeof tcp);
    return tcp.th_flags == TH_ACK && length == offset + (size_t)tcp.th_off * 4;
}

static void admit(port_t *from, const uint8_t *bytes, size_t length)
{
    struct ether_header ethernet;
    struct iphdr ip;

    if (length < sizeof ethernet + sizeof ip) {
        return;
    }
    memcpy(&ethernet, bytes, sizeof ethernet);
    memcpy(&ip, bytes + sizeof ethernet, sizeof ip);
    int to = (int)(ntohl(ip.daddr) & UINT8_MAX) - 1;
    if (ntohs(ethernet.ether_type) != ETHERTYPE_IP || to < 0 || to >= port_count) {
        return;
    }
    frame_t *frame = resize(NULL, sizeof *frame + length);
    frame->to = to;
    frame->length = length;
    frame->awaits_downlink =
        !only_acknowledges(&ip, bytes + sizeof ethernet, length - sizeof ethernet);
    memcpy(frame->bytes, bytes, length);
    /* The hosts do without ARP, which would add a round trip to some calls. */
    memcpy(frame->bytes, ports[to].address, ETHER_ADDR_LEN);

    double departure = seconds_now();
    if (frame->awaits_downlink) {
        departure = fmax(departure, from->uplink_free);
        from->uplink_free = departure + seconds_on_link(frame);
    }
    schedule(frame, departure + latency);
}

static void handle(event_t event)
{
    frame_t *frame = event.frame;
    port_t *to = &ports[frame->to];

    if (frame->awaits_downlink) {
        frame->awaits_downlink = false;
        to->downlink_free = fmax(event.time, to->downlink_free) + seconds_on_link(frame);
        schedule(frame, to->downlink_free);
        return;
    }
    /* This fails while a host has its interface down, and then the frame is rightly lost. */
    ssize_t written = write(devices[frame->to].fd, frame->bytes, frame->length);
    (void)written;
    free(frame);
}

static void open_port(int port)
{
    struct ifreq device = {.ifr_flags = IFF_TAP | IFF_NO_PI};
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);

    snprintf(device.ifr_name, sizeof device.ifr_name, "host%d", port + 1);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &device) != 0 || ioctl(fd, SIOCGIFHWADDR, &device) != 0) {
        err(EXIT_FAILURE, "cannot make a tap device through /dev/net/tun");
    }
    memcpy(ports[port].address, device.ifr_hwaddr.sa_data, ETHER_ADDR_LEN);
    devices[port] = (struct pollfd){.fd = fd, .events = POLLIN};
}

static void await_work(void)
{
    double seconds = agenda.count > 0 ? fmax(agenda.events[0].time - seconds_now(), 0) : 0;
    struct timespec limit = {(time_t)seconds, (long)((seconds - floor(seconds)) * 1e9)};

    ppoll(devices, (nfds_t)port_count, agenda.count > 0 ? &limit : NULL, NULL);
}

static void read_ports(void)
{
    static uint8_t bytes[LARGEST_FRAME];

    for (int port = 0; port < port_count; port++) {
        ssize_t length;
        /* The device went with its host. */
        if (devices[port].revents & POLLERR) {
            devices[port].fd = -1;
        }
        while (devices[port].revents == POLLIN &&
               (length = read(devices[port].fd, bytes, sizeof bytes)) > 0) {
            admit(&ports[port], bytes, (size_t)length);
        }
    }
}

int main(int argc, char **argv)
{
    if (argc == 4) {
        port_count = (int)strtol(argv[1], NULL, 10);
        latency = strtod(argv[2], NULL) / 1e6;
        bytes_a_second = strtod(argv[3], NULL) / 8;
    }
    if (port_count < 1 || port_count > MOST_PORTS || !(latency > 0) || !(bytes_a_second > 0)) {
        errx(2, "usage: switch PORTS MICROSECONDS BITS_A_SECOND");
    }
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) != 0) {
        warn("busy ranks may make frames late, since real-time priority was refused");
    }
    for (int port = 0; port < port_count; port++) {
        open_port(port);
    }
    puts("up");
    fclose(stdout);
    while (true) {
        await_work();
        read_ports();
        while (agenda.count > 0 && agenda.events[0].time <= seconds_now()) {
            handle(take_earliest());
        }
    }
}
