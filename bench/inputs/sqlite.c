/* Adds the numbers from 1 to count with a query on a database in memory. */
#include <sqlite3.h>
#include <stddef.h>

static const char query[] = "WITH numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers"
                            " WHERE n < ?) SELECT sum(n) FROM numbers";

int sum_to(int count)
{
    sqlite3 *database = NULL;
    sqlite3_stmt *statement = NULL;
    int sum = -1;
    if (sqlite3_open(":memory:", &database) == SQLITE_OK &&
        sqlite3_prepare_v2(database, query, -1, &statement, NULL) == SQLITE_OK &&
        sqlite3_bind_int(statement, 1, count) == SQLITE_OK && sqlite3_step(statement) == SQLITE_ROW)
        sum = sqlite3_column_int(statement, 0);
    sqlite3_finalize(statement);
    sqlite3_close(database);
    sqlite3_shutdown();
    return sum;
}
