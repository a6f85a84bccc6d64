package edu;
import static org.junit.jupiter.api.Assertions.*;
import org.junit.jupiter.api.*;
import org.junit.jupiter.params.*;
import org.junit.jupiter.params.provider.*;
class StackTest {
  @Test void adds() {}
  @Test void colours() { fail("\u001b[31mred\u001b[0m \u0001"); }
  @Test @Disabled void off() {}
  @ParameterizedTest @ValueSource(ints = {1, 2}) void secret(int n) { assertEquals(1, n); }
  @Nested class WhenFull { @Test void holds() {} }
}
