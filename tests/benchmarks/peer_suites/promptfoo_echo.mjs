export default class Echo {
  id = () => "echo";
  callApi = async (output) => ({ output });
}
