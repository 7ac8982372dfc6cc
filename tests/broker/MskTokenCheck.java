import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/**
 * Stands in for Amazon MSK. It admits a request presigned with the tests' key id, and checks no signature.
 * The principal is the session token, where the tests put a role's session name, or else alice.
 */
public class MskTokenCheck implements AuthenticateCallbackHandler {
    record Token(String value, String principalName, long lifetimeMs, Long startTimeMs, Set<String> scope)
            implements OAuthBearerToken {}

    public void configure(Map<String, ?> config, String mechanism, List<AppConfigurationEntry> entries) {}

    public void handle(Callback[] callbacks) {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback check) {
                String url = new String(Base64.getUrlDecoder().decode(check.tokenValue()), StandardCharsets.UTF_8);
                if (url.contains("Action=kafka-cluster%3AConnect") && url.contains("Credential=MADEUPKEYID%2F")) {
                    long now = System.currentTimeMillis();
                    Matcher session = Pattern.compile("Security-Token=([^&]+)").matcher(url);
                    String principal = session.find() ? session.group(1) : "alice";
                    check.token(new Token(check.tokenValue(), principal, now + 900_000, now, Set.of()));
                } else {
                    check.error("invalid_token", null, null);
                }
            }
        }
    }

    public void close() {}
}
