/* One function and nothing else. Like every input here, it adds the numbers from 1 to count. */
int sum_to(int count)
{
    return count * (count + 1) / 2;
}
