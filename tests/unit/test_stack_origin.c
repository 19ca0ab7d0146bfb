#include "unit.h"

#include "stack/origin.h"

#define JAVA_TOP "sun.nio.ch.Net.connect0 java.net.Socket.connect "
#define GO_TOP "runtime/internal/syscall.Syscall6 net.(*Dialer).Dial "

static frame_list split(char *text)
{
    frame_list frames = {0};

    while (text)
        list_append(&frames, strsep(&text, " "));
    return frames;
}

TEST(the_library_and_its_caller_are_told_apart)
{
    static const char *const cases[][3] = {
        {JAVA_TOP "org.apache.http.conn.A.a org.apache.http.impl.B.b com.shop.C.c "
                  "org.apache.catalina.D.d java.lang.Thread.run",
         "org.apache.http", "com.shop.C.c"},
        {JAVA_TOP "org.postgresql.core.A.a org.postgresql.Driver.connect java.sql.D.d com.shop.C.c",
         "org.postgresql", "com.shop.C.c"},
        {JAVA_TOP "com.shop.Factory.a okhttp3.internal.A.a okhttp3.B.b com.shop.C.c", "okhttp3",
         "com.shop.C.c"},
        {JAVA_TOP "sun.net.www.http.HttpClient.New com.shop.C.c org.eclipse.jetty.D.d",
         "java.net.HttpURLConnection", "com.shop.C.c"},
        {JAVA_TOP "com.shop.B.b com.shop.Main.main", "java.net", "com.shop.B.b"},
        {JAVA_TOP "Client.connect Client.main", "java.net", "Client.connect"},
        {GO_TOP "github.com/gomodule/redigo/redis.Dial github.com/shop/cart.load main.main",
         "github.com/gomodule/redigo", "github.com/shop/cart.load"},
        {GO_TOP "gopkg.in/mgo.v2.dial main.main runtime.main", "gopkg.in/mgo", "main.main"},
        {GO_TOP "net/http.(*Transport).dialConnFor", "net/http", ""},
        {GO_TOP "main.main runtime.main", "net", "main.main"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED_MEMORY char *text = must(strdup(cases[i][0]));
        SCOPED_MEMORY const frame_list frames = split(text);
        SCOPED(origin_free) struct origin origin = origin_of(&frames);

        ASSERT_CASE(!strcmp(origin.library, cases[i][1]) &&
                        !strcmp(origin.caller ?: "", cases[i][2]),
                    cases[i][0]);
    }
}
