/* Adds the bytes from 1 to count, after deflating and inflating them. */
#include <zlib.h>

/* zlib's smallest tables: clearing the default 256 KiB would take as long as a load. */
enum { WINDOW_BITS = 9, MEMORY_LEVEL = 1, ROOM = 512 };

int sum_to(int count)
{
    Bytef plain[ROOM], packed[ROOM], unpacked[ROOM];
    for (int index = 0; index < count; index++)
        plain[index] = (Bytef)(index + 1);

    z_stream stream = {
        .next_in = plain, .avail_in = (uInt)count, .next_out = packed, .avail_out = ROOM};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return -1;
    const int status = deflate(&stream, Z_FINISH);
    deflateEnd(&stream);

    uLongf size = ROOM;
    if (status != Z_STREAM_END || uncompress(unpacked, &size, packed, stream.total_out) != Z_OK)
        return -1;
    int sum = 0;
    for (uLongf index = 0; index < size; index++)
        sum += unpacked[index];
    return sum;
}
