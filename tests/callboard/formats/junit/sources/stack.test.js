test("adds", () => {});
describe("Stack", () => {
  test("colours \x1b[31m\nred", () => { throw new Error("\x1b[31mred\x1b[0m \x01"); });
  test.skip("off", () => {});
  test.each([1, 2])("secret %i", (n) => expect(n).toBe(1));
  test("holds (a/b)", () => {});
});
